"""Everything between a table and the matrix that a method is fitted on."""
