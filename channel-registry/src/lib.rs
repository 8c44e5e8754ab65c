//! Which MCPL channels exist, what they are called, and where words may go
