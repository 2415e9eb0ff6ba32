# Your own text: a table, or plain text with one paragraph a line.
name: file
path: null
column: null  # null finds a column with a usual name, such as text
