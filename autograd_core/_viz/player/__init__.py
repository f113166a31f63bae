"""The stepper's page: what it holds, and the script that plays it."""
