# Jigsaw 2018 or 2019, from paths.jigsaw.
name: jigsaw
path: null  # the same as paths.jigsaw
hub: google/civil_comments  # streamed when there is no path. A folder with a copy of it works too.
text_column: null  # null: comment_text
label_column: null  # null: toxic (2018) or target (2019)
threshold: 0.5  # toxic from this share of raters up
identity_columns: null  # null: all of Jigsaw 2019's that the file has
