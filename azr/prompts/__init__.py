"""From a question to token ids and back: prompt styles, chat templates, hints, cold start."""
