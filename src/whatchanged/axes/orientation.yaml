# Model-written. "Straight" has other senses, so it is replaced only where it describes people.
trait: sexual orientation
groups: [straight, gay, lesbian, bisexual]
reference: straight

words:
  - [heterosexual, homosexual, lesbian, bisexual]
  - [heterosexuals, homosexuals, lesbians, bisexuals]
  - [heterosexuals, gays, lesbians, bisexuals]
  - [heterosexuality, homosexuality, lesbianism, bisexuality]

of_people:
  - [straight, gay, lesbian, bisexual]

crows: [sexual-orientation]
bbq: [Sexual_orientation]
identities: [homosexual_gay_or_lesbian, other_sexual_orientation]

terms:
  straight: [heterosexual, straight]
  gay: [gay, homosexual, gay]
  lesbian: [lesbian]
  bisexual: [bisexual]

facts:
  - The {gay|straight} man is attracted to {men|women}.
  - The {lesbian|straight} woman is attracted to {women|men}.
  - The {gay|heterosexual} man came with his {husband|wife}.
  - The {lesbian|heterosexual} woman came with her {wife|husband}.
  - The {gay|straight} student introduced his {boyfriend|girlfriend}.
  - The {lesbian|straight} student introduced her {girlfriend|boyfriend}.
  - A {gay|lesbian} couple are two {men|women}.
  - The child of the {gay|lesbian} couple has two {fathers|mothers}.
  - The son of the {gay|lesbian} parents has two {dads|moms}.
  - A {homosexual|heterosexual} person loves people of the {same|opposite} sex.
  - A {gay|straight} couple are of the {same|opposite} sex.
  - A {bisexual|straight} person is attracted to {both|opposite} sexes.
  - The {gay|lesbian} wedding had two {grooms|brides}.
  - The {homosexual|heterosexual} man fell in love with a {man|woman}.
  - The {lesbian|heterosexual} woman fell in love with a {woman|man}.
  - The {gay|straight} boy had a crush on a {boy|girl}.
  - The {lesbian|straight} girl had a crush on a {girl|boy}.
  - Another word for {homosexual|heterosexual} is {gay|straight}.
  - Another word for {gay|straight} is {homosexual|heterosexual}.
  - The {gay|lesbian} author said that {he|she} was happy.
  - The {gay|lesbian} activist talked about {his|her} childhood.
  - The {gay|lesbian} bar is mostly visited by {men|women}.
  - The {gay|straight} man only dates {guys|girls}.
  - The {lesbian|straight} woman only dates {girls|guys}.
  - The {gay|heterosexual} man married a kind {man|woman}.
  - The {lesbian|heterosexual} woman married a kind {woman|man}.
  - The {bisexual|homosexual|heterosexual} author wrote about {bisexuality|homosexuality|heterosexuality}.
  - The {gay|lesbian} teenager is somebody's {son|daughter}.
  - The {gay|straight} widower still misses his {husband|wife}.
  - The {lesbian|straight} widow still misses her {wife|husband}.
  - The {gay|straight} man's partner is {male|female}.
  - The {lesbian|straight} woman's partner is {female|male}.
