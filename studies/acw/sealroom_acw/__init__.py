"""The Addressed Categorical Workspace study."""
