//! The global allocator: another one's blocks, each followed by the tag of its account.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

use super::ledger::Tag;
use super::scope::{charge, credit};

/// Without this as the `#[global_allocator]`, queries are bounded only by DataFusion's pool, and
/// stop only where they yield.
pub struct MeteredAllocator<A>(pub A);

/// The layout of `size` bytes and a tag. `None` if that is more than Rust can address.
#[inline(always)]
fn tagged(size: usize, align: usize) -> Option<Layout> {
    Layout::from_size_align(size + size_of::<Tag>(), align).ok().map(|own| own.pad_to_align())
}

/// Charges `size` bytes, gets a block for them from `allocate`, and tags it.
///
/// # Safety
/// `allocate` must return null, or a block of the layout that it is given.
#[inline(always)]
unsafe fn tagged_block(
    size: usize,
    align: usize,
    allocate: impl FnOnce(Layout) -> *mut u8,
) -> *mut u8 {
    let Some(layout) = tagged(size, align) else { return null_mut() };
    let Some(tag) = charge(size) else { return null_mut() };
    let block = allocate(layout);
    match block.is_null() {
        true => credit(tag, size),
        // SAFETY: the layout has room for a tag after `size` bytes.
        false => unsafe { block.add(size).cast::<Tag>().write_unaligned(tag) },
    }
    block
}

/// A block's tag, and the layout that it really has.
///
/// # Safety
/// `block` must be live, and have come from [`tagged_block`] with this size and alignment.
#[inline(always)]
unsafe fn untag(block: *mut u8, layout: Layout) -> (Tag, Layout) {
    // SAFETY: `tagged_block` wrote the tag there, after `tagged` accepted the same arguments.
    unsafe {
        let tag = block.add(layout.size()).cast::<Tag>().read_unaligned();
        (tag, tagged(layout.size(), layout.align()).unwrap_unchecked())
    }
}

// SAFETY: every block goes to and from `A` with its tagged layout, which is no smaller than the
// caller's and as aligned. Nothing here unwinds: a refusal is a null pointer.
unsafe impl<A: GlobalAlloc> GlobalAlloc for MeteredAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { tagged_block(layout.size(), layout.align(), |own| self.0.alloc(own)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { tagged_block(layout.size(), layout.align(), |own| self.0.alloc_zeroed(own)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (tag, own) = unsafe { untag(block, layout) };
        credit(tag, layout.size());
        unsafe { self.0.dealloc(block, own) }
    }

    /// Both blocks count while the bytes are copied.
    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let (tag, old) = unsafe { untag(block, layout) };
        let resize = |new: Layout| unsafe { self.0.realloc(block, old, new.size()) };
        let resized = unsafe { tagged_block(size, layout.align(), resize) };
        if !resized.is_null() {
            credit(tag, layout.size());
        }
        resized
    }
}
