"""The loops study: where a recurrent looped transformer (RLT) and Coconut carry their state."""
