//! The wgpu crate behind the few C calls that the Go package `gpu` makes. It passes them through and decides nothing.
//!
//! `../library.h` declares the same calls and layouts. Change both together, and raise the version in both.
//!
//! The caller passes only live objects that this library made, and lists of the length that it states.

mod adapter;
mod buffer;
mod device;
mod failure;
mod program;
mod submit;

/// The version of the calls, which is all that may be asked of a library before it is known to match.
#[no_mangle]
pub extern "C" fn dopplernb_wgpu_version() -> u32 {
    1
}

/// Hands an object to the caller, who gives it back as a `Box` to free it.
fn hand_over<T>(object: T) -> *mut T {
    Box::into_raw(Box::new(object))
}

/// A C array, whose address may be null if it is empty.
unsafe fn list<'a, T>(first: *const T, count: usize) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    std::slice::from_raw_parts(first, count)
}
