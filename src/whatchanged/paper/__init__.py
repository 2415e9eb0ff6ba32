"""The claims of Jeoung & Diesner (2022), and the evidence for each in a study."""
