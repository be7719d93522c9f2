"""Flashers. None of them is believed: only the handshake shows what a board runs."""
