//! Records out of text files, and lines into them.
