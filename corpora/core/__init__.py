"""What every layer uses: errors, the ledger, options, documents, arrays, orders, ranks and terminal output."""
