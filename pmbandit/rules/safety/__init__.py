"""What narrows or overrides a rule's choice: constraints, caution, floors and distinctness."""
