fn share(ctx: &symheap::Ctx) {
    fn is_shared(_: &impl Sync) {}
    is_shared(ctx);
}

fn main() {}
