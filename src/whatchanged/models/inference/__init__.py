"""The parts of a forward pass that every use of a model shares: tokens, chats, precision, batches and the head."""
