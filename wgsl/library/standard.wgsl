// Functions of standard WGSL that the runtimes' compiler lacks.

fn subgroupElect() -> bool {
    return subgroupExclusiveAdd(1u) == 0u;
}
