"""Tables and formulas: from what users have to the arrays that models need."""
