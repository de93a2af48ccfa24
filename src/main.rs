use std::process::ExitCode;

use lakeflight::MeteredAllocator;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: MeteredAllocator<MiMalloc> = MeteredAllocator(MiMalloc);

fn main() -> ExitCode {
    lakeflight::main()
}
