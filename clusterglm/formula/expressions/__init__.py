"""The second language of a formula: the calculations inside its terms, such as `log(x + 1)`."""
