"""Running what a method asks for: continued pretraining, a projection, or a rescaling."""
