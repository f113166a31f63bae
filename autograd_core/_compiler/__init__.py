"""From a traced function to running code: `passes` prepare it, and one of `backends` runs it."""
