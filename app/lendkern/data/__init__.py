"""What a loan book and an applicant are: the spec, the columns, and their values as numbers."""
