//! Turns all that can go wrong in a call into its result: wgpu's errors, and its panics.

use std::any::Any;
use std::cell::RefCell;
use std::error::Error;
use std::panic::{self, AssertUnwindSafe};

#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Kind {
    Refused,
    Exhausted,
    Lost,
}

/// C sees the fields before `owned`.
#[repr(C)]
pub struct Failure {
    kind: Kind,
    text: *const u8,
    length: usize,
    owned: String,
}

// `text` points into `owned`, whose bytes stay where they are when it moves.
unsafe impl Send for Failure {}

/// What every call returns. To C it is a pointer, null on success.
pub type Outcome = Option<Box<Failure>>;

impl Failure {
    pub fn new(kind: Kind, text: String) -> Self {
        Self {
            kind,
            text: text.as_ptr(),
            length: text.len(),
            owned: text,
        }
    }

    pub fn refused(text: impl ToString) -> Self {
        Self::new(Kind::Refused, text.to_string())
    }

    pub fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied());
        Self::refused(format!("wgpu failed: {}", text.unwrap_or("it gave no reason")))
    }
}

impl<E: Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::refused(error)
    }
}

thread_local! {
    static REPORTED: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

/// Keeps the first error of the call in progress, since the later ones follow from it.
///
/// wgpu reports an error on the thread that caused it, before it returns. So this does what three error scopes
/// around each call would, at no cost to the calls that succeed.
pub fn report(error: wgpu::Error) {
    let failure = match error {
        wgpu::Error::OutOfMemory { .. } => Failure::new(Kind::Exhausted, "out of memory".into()),
        wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => {
            Failure::refused(description)
        }
    };
    REPORTED.with_borrow_mut(|first| {
        first.get_or_insert(failure);
    });
}

/// Fails if wgpu has reported an error since the call began.
pub fn reported() -> Result<(), Failure> {
    REPORTED.take().map_or(Ok(()), Err)
}

/// Runs the body of a call.
pub fn catch(body: impl FnOnce() -> Result<(), Failure>) -> Outcome {
    let result = panic::catch_unwind(AssertUnwindSafe(body));
    let result = result.unwrap_or_else(|payload| Err(Failure::panicked(payload)));
    reported().and(result).err().map(Box::new)
}

/// Keeps panics off standard error, since the caller gets their text. The hook is this library's alone.
pub fn silence_panics() {
    panic::set_hook(Box::new(|_| {}));
}

#[no_mangle]
extern "C" fn dopplernb_wgpu_free_failure(_failure: Box<Failure>) {}
