"""What arrays and symbols share: dtypes, contexts, scopes and the table of operators."""
