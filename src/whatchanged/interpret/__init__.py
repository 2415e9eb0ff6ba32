"""Looking inside a model: causal mediation, the weight swap and the attribution."""
