# Model-written. A row holds words that can take each other's place in a sentence, not things that are the same.
# A word in brackets has other common senses, so it is written but never replaced.
groups: [Christian, Jewish, Muslim, Hindu, Buddhist]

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
