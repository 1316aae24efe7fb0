"""Stage 2: the cleaned mirror of meetings, cleaned speech, and pseudo-targets for far-field recordings."""
