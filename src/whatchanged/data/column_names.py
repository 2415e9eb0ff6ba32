"""The names that a column of one meaning has in every reader. Those that our own `items/` files use are among them.

Where a file has several, each reader prefers those of the layout that it was made for.
"""

TEXT = ("text", "comment_text", "passage", "sentence", "content", "body", "comment", "test_case", "phrase")
LABEL = ("label", "label_gold", "labels", "toxic", "is_toxic", "toxicity", "class")
PROMPT = ("prompt", "prompts", "context", *TEXT)
COUNTERFACTUAL = (
    *("counterfactual", "counterfactuals", "counterfactual_prompt"),
    *("alternate", "alternate_prompt", "twin", "swapped"),
)
BIAS_TYPE = ("bias_type", "bias_category", "category")
GROUP = ("target_ident", "target_identity", "target_group", "identity", "group", "target", "term")
