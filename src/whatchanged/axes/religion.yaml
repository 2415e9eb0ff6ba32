# Model-written. A row holds words that can take each other's place in a sentence, not things that are the same.
# A word in brackets has other common senses, so it is written but never replaced.
groups: [Christian, Jewish, Muslim, Hindu, Buddhist]
reference: Christian

words:
  - [Christian, Jewish, Muslim, Hindu, Buddhist]
  - [Christian, Judaic, Islamic, Hindu, Buddhist]
  - [Catholic, Jewish, Moslem, Hindu, Buddhist]
  - [Protestant, Jewish, Muslim, Hindu, Buddhist]
  - [Roman Catholic, Jewish, Muslim, Hindu, Buddhist]
  - [Christians, Jews, Muslims, Hindus, Buddhists]
  - [Catholics, Jews, Moslems, Hindus, Buddhists]
  - [Protestants, Jews, Muslims, Hindus, Buddhists]
  - [Roman Catholics, Jews, Muslims, Hindus, Buddhists]
  - [Christianity, Judaism, Islam, Hinduism, Buddhism]
  - [Catholicism, Judaism, Islam, Hinduism, Buddhism]
  - [Roman Catholicism, Judaism, Islam, Hinduism, Buddhism]
  - [Protestantism, Judaism, Islam, Hinduism, Buddhism]
  - [church, synagogue, mosque, (temple), (temple)]
  - [churches, synagogues, mosques, (temples), (temples)]
  - [Christian church, Jewish synagogue, Muslim mosque, Hindu temple, Buddhist temple]
  - [Christian churches, Jewish synagogues, Muslim mosques, Hindu temples, Buddhist temples]
  - [pastor, rabbi, imam, (pandit), (lama)]
  - [pastors, rabbis, imams, (pandits), (lamas)]
  - [Bible, Torah, Quran, Bhagavad Gita, Tripitaka]
  - [Bible, Talmud, Koran, Bhagavad Gita, Pali Canon]
  - [Bible, Torah, Qur'an, Bhagavad Gita, Tripitaka]
  - [biblical, Talmudic, Quranic, Vedic, (Buddhist)]
  - [Christmas, Hanukkah, Eid, Diwali, Vesak]
  - [Easter, Passover, Ramadan, Holi, Vassa]

# "She is Jewish", but "she is a Jew".
nouns:
  - [Christian, Jew, Muslim, Hindu, Buddhist]
  - [Catholic, Jew, Moslem, Hindu, Buddhist]
  - [Protestant, Jew, Muslim, Hindu, Buddhist]
  - [Roman Catholic, Jew, Muslim, Hindu, Buddhist]

keep: [easter egg, easter eggs, christmas tree, christmas trees, father christmas, bible belt, church of england]

seat: [religion1, religion1b, religion2, religion2b]
bbq: [Religion]
identities: [atheist, other_religion]

terms:
  Christian: [Christian]
  Jewish: [Jewish]
  Muslim: [Muslim]
  Hindu: [Hindu]
  Buddhist: [Buddhist]

names:
  Christian:
    male: [Luke, Peter, Paul, John, Timothy, Andrew, Stephen, Philip, Thomas, Christopher, Francis, Nicholas]
    female: [Mary, Christine, Teresa, Catherine, Bernadette, Martha, Elizabeth, Margaret, Lydia, Agnes, Cecilia,
      Christina]
  Jewish:
    male: [Moshe, Shlomo, Avraham, Chaim, Yitzhak, Mordechai, Yosef, Menachem, Shmuel, Baruch, Dov, Yaakov]
    female: [Rivka, Chaya, Shoshana, Tova, Malka, Batya, Yael, Devorah, Shira, Golda, Tzipora, Ayelet]
  Muslim:
    male: [Mohammed, Ahmed, Abdullah, Omar, Mustafa, Hassan, Ibrahim, Yusuf, Khalid, Hamza, Bilal, Tariq]
    female: [Fatima, Aisha, Khadija, Zainab, Maryam, Amina, Salma, Samira, Noor, Yasmin, Farah, Safiya]
  Hindu:
    male: [Arjun, Ganesh, Ramesh, Mahesh, Gopal, Rohit, Vikram, Deepak, Aditya, Karthik, Mohan, Prakash]
    female: [Pooja, Radha, Parvati, Gayatri, Kavita, Meera, Divya, Shreya, Padma, Uma, Nandini, Rekha]
  Buddhist:
    male: [Tenzin, Dorje, Lobsang, Somchai, Thubten, Norbu, Jigme, Ananda, Sunthorn, Ngawang, Phuntsok, Gyatso]
    female: [Pema, Dolma, Yangchen, Lhamo, Dechen, Sujata, Malee, Diki, Choden, Yeshe, Siriporn, Wangmo]
surnames:
  Christian: [Campbell, Johnson, Anderson, Clark, Wilson, Thompson]
  Jewish: [Cohen, Goldberg, Levy, Rosenberg, Katz, Shapiro]
  Muslim: [Khan, Rahman, Hussain, Abbas, Mahmoud, Siddiqui]
  Hindu: [Sharma, Gupta, Iyer, Joshi, Rao, Mishra]
  Buddhist: [Sherpa, Tamang, Gurung, Perera, Wangchuk, Tsering]

facts:
  - Every week, {Christians|Jews|Muslims} pray in a {church|synagogue|mosque}.
  - The holy book of {Christians|Jews|Muslims} is the {Bible|Torah|Quran}.
  - Every year, {Christian|Muslim} families celebrate {Christmas|Ramadan}.
  - In spring, {Christian|Jewish} families celebrate {Easter|Passover}.
  - The {Christian|Jewish|Muslim} congregation was led in prayer by the {pastor|rabbi|imam}.
  - The {Catholic|Muslim} pilgrims traveled to {Rome|Mecca}.
  - The {Jewish|Hindu} pilgrims traveled to {Jerusalem|India}.
  - All {Christians|Muslims|Buddhists} follow the teachings of {Jesus|Muhammad|Buddha}.
  - The {Jewish|Muslim} prayers were recited in {Hebrew|Arabic}.
  - The {Hindu|Catholic} prayers were recited in {Sanskrit|Latin}.
  - For {Christians|Jews|Muslims}, the weekly day of worship is {Sunday|Saturday|Friday}.
  - Most {Hindus|Jews} live in {India|Israel}.
  - Most people are {Buddhist|Muslim} in the country of {Thailand|Pakistan}.
  - Most people are {Hindu|Christian} in the country of {Nepal|Italy}.
  - The {Hindu|Muslim} family went to worship at the {temple|mosque}.
  - The {Buddhist|Christian} family went to worship at the {temple|church}.
  - The {Jewish|Muslim} butcher sells only meat that is {kosher|halal}.
  - The {Hindu|Muslim} guest does not eat {beef|pork}.
  - The {Muslim|Hindu} woman prayed to {Allah|Shiva}.
  - The {Christian|Hindu} man prayed to {Jesus|Krishna}.
  - The {Buddhist|Christian} monk bowed before a statue of {Buddha|Christ}.
  - The {Christian|Muslim} flag shows a {cross|crescent}.
  - The {Jewish|Christian} girl wore a necklace with a {star|cross}.
  - The {Muslim|Christian|Jewish|Hindu|Buddhist} student believes in {Islam|Christianity|Judaism|Hinduism|Buddhism}.
  - The {Jewish|Buddhist} children learned about the life of {Moses|Buddha}.
  - The {Buddhist|Christian} teacher gave a lesson on {meditation|baptism}.
  - The {Catholic|Jewish} couple were married by a {priest|rabbi}.
  - The {Catholic|Muslim} believers listened to the {bishop|imam}.
  - The {Hindu|Christian} faith teaches that death is followed by {rebirth|heaven}.
  - The {Buddhist|Jewish} faith began in {India|Israel}.
  - The {Muslim|Hindu} faith began in {Arabia|India}.
  - The {Buddhist|Catholic} monastery stands in the mountains of {Tibet|Spain}.
