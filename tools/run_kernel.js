// Runs a folder that Model.SaveKernel wrote, in a browser with WebGPU. docs/kernels.md describes the folder.

/** Returns each output's error by its name, to hold against the folder's tolerance. folder is its URL. */
export async function runKernel(folder) {
  const get = (name) => fetch(`${folder}/${name}`);
  const bytes = async (name) => (await get(name)).arrayBuffer();
  const kernel = await (await get("kernel.json")).json();
  const device = await openDevice(kernel.features);

  const { STORAGE, UNIFORM, COPY_SRC, COPY_DST } = GPUBufferUsage;
  const usage = STORAGE | UNIFORM | COPY_SRC | COPY_DST;
  const buffers = kernel.bindings.map(({ size }) => device.createBuffer({ size, usage }));
  for (const [i, { file }] of kernel.bindings.entries()) {
    if (file) {
      device.queue.writeBuffer(buffers[i], 0, await bytes(file));
    }
  }
  await launch(device, kernel, await (await get("kernel.wgsl")).text(), buffers);

  const errors = {};
  for (const [i, { name, holds, expected }] of kernel.bindings.entries()) {
    if (expected) {
      const { file, firstRow, columns } = expected;
      const got = new (holds === "f16" ? Float16Array : Float32Array)(await read(device, buffers[i]));
      errors[name] = worstError(got.subarray(firstRow * columns), new Float32Array(await bytes(file)), expected);
    }
  }
  return errors;
}

async function openDevice(requiredFeatures) {
  const adapter = await navigator.gpu.requestAdapter();
  const requiredLimits = {};
  for (const name in adapter.limits) {
    requiredLimits[name] = adapter.limits[name];
  }
  return adapter.requestDevice({ requiredFeatures, requiredLimits });
}

async function launch(device, { bindings, passes }, code, buffers) {
  device.pushErrorScope("validation");
  const group = device.createBindGroupLayout({
    entries: bindings.map(({ binding, type }) => ({ binding, visibility: GPUShaderStage.COMPUTE, buffer: { type } })),
  });
  const layout = device.createPipelineLayout({ bindGroupLayouts: [group] });
  const module = device.createShaderModule({ code });
  const entries = bindings.map(({ binding }, i) => ({ binding, resource: { buffer: buffers[i] } }));
  const commands = device.createCommandEncoder();
  const pass = commands.beginComputePass();
  pass.setBindGroup(0, device.createBindGroup({ layout: group, entries }));
  for (const { entryPoint, workgroups } of passes) {
    pass.setPipeline(device.createComputePipeline({ layout, compute: { module, entryPoint } }));
    pass.dispatchWorkgroups(...workgroups);
  }
  pass.end();
  device.queue.submit([commands.finish()]);
  const fault = await device.popErrorScope();
  if (fault) {
    throw new Error(fault.message);
  }
}

async function read(device, buffer) {
  const copy = device.createBuffer({ size: buffer.size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
  const commands = device.createCommandEncoder();
  commands.copyBufferToBuffer(buffer, 0, copy, 0, copy.size);
  device.queue.submit([commands.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return copy.getMappedRange();
}

/** Each row's error is relative to its largest finite value. Equal infinities agree, and a NaN gives NaN. */
function worstError(got, want, { rows, columns }) {
  let error = 0;
  for (let start = 0; start < rows * columns; start += columns) {
    let worst = 0;
    let largest = 0;
    for (let i = start; i < start + columns; i++) {
      if (got[i] !== want[i]) {
        worst = Math.max(worst, Math.abs(got[i] - want[i]));
      }
      if (Number.isFinite(want[i])) {
        largest = Math.max(largest, Math.abs(want[i]));
      }
    }
    error = Math.max(error, worst && worst / largest);
  }
  return error;
}
