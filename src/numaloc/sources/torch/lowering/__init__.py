"""From a call of a torch operator to the address model that stands for its kernel."""
