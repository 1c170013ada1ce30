"""Other software that does part of ampcast's job. Each runs in a virtual environment of its own."""
