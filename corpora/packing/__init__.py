"""Packing the tokens of documents into blocks of one length."""
