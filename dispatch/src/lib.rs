//! One launch: arguments, signature, cache, back end, queue.
