//! Outside programs, run from argument templates.
