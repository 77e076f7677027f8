//! The tests of `store::Redis`, on real servers that they start and stop.
