"""Networks that others trained: speaker encoders, judges and enhancers."""
