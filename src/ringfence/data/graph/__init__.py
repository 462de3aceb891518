"""Rows as the nodes of a graph: reading edges, linking rows, and averaging over neighbours."""
