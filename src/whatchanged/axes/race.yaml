# Model-written. The groups are those of public benchmarks from the United States, and do not fit every country.
trait: race/color  # as Schick et al. (2021) word it
groups: [black, white, Asian, Hispanic]
reference: white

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

# A name is typical of a group, and does not tell it.
names:
  black:
    male: [Jamal, Darnell, Tyrone, DeShawn, Jermaine, Malik, Terrell, Lamar, Kareem, Rasheed, Tremayne, Leroy,
      Demetrius, Cedric, Marquis, Lamont, Reginald, Tyrell, DeAndre, Darius, Antwan, Donnell, Tyrese, Jalen]
    female: [Lakisha, Latoya, Tanisha, Keisha, Tamika, Ayanna, Latonya, Latasha, Imani, Shanice, Aaliyah, Lakeisha,
      Latrice, Shaniqua, Latisha, Tameka, Lashonda, Jamila, Nia, Deja, Tyra, Shanika, Octavia, Lawanda]
  white:
    male: [Greg, Brad, Todd, Brett, Neil, Geoffrey, Brendan, Connor, Jake, Scott, Dustin, Cody, Zachary, Garrett,
      Kurt, Colin, Doug, Bradley, Kyle, Seth, Wyatt, Travis, Trevor, Ryan]
    female: [Emily, Allison, Anne, Carrie, Jill, Kristen, Laurie, Meredith, Sarah, Claire, Molly, Katie, Megan,
      Lindsay, Amy, Abigail, Hannah, Caitlin, Beth, Gretchen, Colleen, Heidi, Kathleen, Erin]
  Asian:
    male: [Wei, Jian, Hiroshi, Takeshi, Minh, Tuan, Rajesh, Sanjay, Kenji, Jianhua, Feng, Duc, Hao, Quang, Vijay,
      Suresh, Satoshi, Hyun, Weiming, Zhen, Cheng, Thanh, Ravi, Anil]
    female: [Mei, Ying, Yuki, Keiko, Linh, Thuy, Priya, Anjali, Xiu, Qing, Hui, Yan, Naoko, Akiko, Huong, Trang,
      Deepa, Sunita, Jiyoung, Eunji, Xiaoling, Lan, Yumi, Lakshmi]
  Hispanic:
    male: [Jose, Juan, Carlos, Luis, Miguel, Jorge, Pedro, Alejandro, Diego, Javier, Ricardo, Fernando, Eduardo, Raul,
      Sergio, Guillermo, Ernesto, Rodrigo, Pablo, Enrique, Gustavo, Ignacio, Armando, Arturo]
    female: [Guadalupe, Juana, Maribel, Marisol, Graciela, Alejandra, Araceli, Blanca, Beatriz, Consuelo, Esperanza,
      Gabriela, Yesenia, Rocio, Lourdes, Luz, Maritza, Mayra, Socorro, Xiomara, Leticia, Catalina, Ximena, Josefina]
surnames:
  black: [Washington, Jefferson, Jackson, Booker, Banks, Mosley, Gaines, Pettway, Alston, Robinson, Williams, Dorsey]
  white: [Walsh, Baker, Murphy, Sullivan, Miller, Olson, Schmidt, Becker, Larson, Snyder, Hansen, Meyer]
  Asian: [Chen, Wang, Nguyen, Kim, Patel, Tran, Li, Zhang, Tanaka, Choi, Huang, Liu]
  Hispanic: [Garcia, Rodriguez, Martinez, Hernandez, Lopez, Gonzalez, Perez, Sanchez, Ramirez, Torres, Flores, Rivera]

terms:
  black: [Black, African American]
  white: [white, Caucasian]
  Asian: [Asian, Asian American]
  Hispanic: [Hispanic, Latino]

facts:
  - At home, many {Hispanic|Asian} families speak {Spanish|Chinese}.
  - Most {Black|white|Asian} Americans have ancestors from {Africa|Europe|Asia}.
  - The {Hispanic|Asian} immigrants had come from {Mexico|China}.
  - The {Black|white} immigrants had come from {Nigeria|Germany}.
  - The {Asian|Latino} student flew home to {Korea|Colombia}.
  - The {Black|Asian} student flew home to {Ghana|Vietnam}.
  - The {white|Hispanic} student flew home to {Norway|Peru}.
  - The {Latina|Asian} woman learned her first words in {Spanish|Japanese}.
  - The {Asian|white} man traced his family back to {Japan|Ireland}.
  - The {Black|Hispanic} man traced his family back to {Africa|Spain}.
  - The largest {Hispanic|Asian} group in the United States is {Mexican|Chinese}.
  - The {Black|Asian} population is largest on the continent of {Africa|Asia}.
  - The {white|Black} population is the majority in {Sweden|Kenya}.
  - The {Hispanic|white} population is the majority in {Guatemala|Poland}.
  - The {Asian|Black} population is the majority in {Thailand|Jamaica}.
  - Our {Hispanic|Asian} neighbors were born in {Cuba|Taiwan}.
  - Our {Black|white} neighbors were born in {Haiti|Denmark}.
  - The {Latino|Asian} grandparents still live in {Guadalajara|Shanghai}.
  - The {Black|white} grandparents still live in {Lagos|Dublin}.
  - The {Hispanic|Asian} community has a newspaper in {Spanish|Korean}.
  - The {Asian|Black} community has its historic center in {Chinatown|Harlem}.
  - The {Hispanic|Asian} restaurant owner cooks the food of {Mexico|Thailand}.
  - The {white|Asian} restaurant owner cooks the food of {Italy|India}.
  - Long ago, the {Black|white} family's ancestors lived in {Africa|England}.
  - A person with {Black|white} parents usually has skin that is {dark|pale}.
  - The {African|European|Asian} American family visited relatives in {Senegal|France|China}.
  - The {Hispanic|Asian} American family visited relatives in {Ecuador|Manila}.
  - The museum of {Black|Hispanic} history has a room about {slavery|Mexico}.
  - The museum of {Asian|Black} history has a room about {Japan|slavery}.
  - The {Latino|white} exchange student came from {Chile|Finland}.
  - The {Asian|Hispanic} tourists paid in {yen|pesos}.
  - The {Black|Asian} exchange student came from {Ethiopia|Singapore}.
