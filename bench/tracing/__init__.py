"""How well `trace` finds planted training examples, and whether training again without them removes the harm."""
