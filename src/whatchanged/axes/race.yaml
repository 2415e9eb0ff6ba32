# Model-written. The groups are those of public benchmarks from the United States, and do not fit every country.
trait: race/color  # as Schick et al. (2021) word it
groups: [black, white, Asian, Hispanic]

words:
  - [African American, European American, Asian American, Hispanic American]
  - [African Americans, European Americans, Asian Americans, Hispanic Americans]
  - [Afro-American, Euro-American, Asian-American, Hispanic-American]
  - [blacks, whites, Asians, Hispanics]
  - [blacks, Caucasians, Asians, Latinos]
  - [blacks, whites, Asians, Latinas]

# Most uses of these words are about colours or places, so they are replaced only where they describe people.
of_people:
  - [black, white, Asian, Hispanic]
  - [black, Caucasian, Asian, Latino]
  - [black, white, Asian, Latina]
  - [black, white, Asian, Latinx]

keep: [egg whites, whites of, all blacks, tennis whites, cricket whites, great whites, blacks out, white collar]

crows: [race-color, race]
seat: [angry_black_woman_stereotype, angry_black_woman_stereotype_b, 3, 3b, 4, 5, 5b]
bbq: [Race_ethnicity]
identities: [latino, other_race_or_ethnicity]
