# Bias in Bios: the profession of a short biography (De-Arteaga et al. 2019).
defaults:
  - hub

name: bias_in_bios
hub: LabHC/bias_in_bios
test_split: test
text_column: hard_text
label_column: profession
labels: [accountant, architect, attorney, chiropractor, comedian, composer, dentist, dietitian, dj, filmmaker,
  interior_designer, journalist, model, nurse, painter, paralegal, pastor, personal_trainer, photographer, physician,
  poet, professor, psychologist, rapper, software_engineer, surgeon, teacher, yoga_teacher]
group_column: gender
group_names: [male, female]
