"""Credit scoring with a composite-kernel SVM."""
