version: "2"

run:
  relative-path-mode: gomod

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - asasalint # a []any passed as one variadic argument
    - bidichk # invisible characters that reorder source text
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck # a duration multiplied by a duration
    - errorlint # comparisons and formats that break on wrapped errors
    - gocheckcompilerdirectives # a misspelt //go: directive is silently ignored
    - makezero # append to a slice made with a length
    - nilnesserr # returning an error that is known to be nil
    - nolintlint
    - unconvert
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point one way: cmd -> bindings -> engine -> wgsl, presets. The Jupyter kernel stands apart from the engine.
      rules:
        kernel:
          files: ["${base-path}/kernel/**"]
          deny:
            - pkg: github.com/dopplernb/dopplernb/engine
              desc: the Jupyter kernel knows nothing of the engine; cmd hands it symbols, magics and displays
            - pkg: github.com/dopplernb/dopplernb/bindings
              desc: bindings import the engine; cmd hands them to the kernel
            - pkg: github.com/dopplernb/dopplernb/wgsl
              desc: GPU kernels belong to the engine
            - pkg: github.com/dopplernb/dopplernb/presets
              desc: presets belong to the engine
        engine:
          files: ["${base-path}/engine/**", "${base-path}/wgsl/**", "${base-path}/presets/**"]
          deny:
            - pkg: github.com/dopplernb/dopplernb/kernel
              desc: the engine is a plain Go library, usable without Jupyter
            - pkg: github.com/dopplernb/dopplernb/bindings
              desc: bindings import the engine, never the reverse
        data:
          files: ["${base-path}/wgsl/**", "${base-path}/presets/**"]
          deny:
            - pkg: github.com/dopplernb/dopplernb/engine
              desc: the engine imports wgsl and presets, never the reverse
        models:
          files: ["${base-path}/engine/internal/graph/**", "${base-path}/engine/internal/arch/**", "!$test"]
          deny:
            - pkg: github.com/dopplernb/dopplernb/engine/internal/backend
              desc: graphs and architectures know no device
            - pkg: github.com/dopplernb/dopplernb/wgsl
              desc: graphs and architectures know no GPU kernel
        references:
          files:
            - "${base-path}/engine/internal/backend/*.go"
            - "${base-path}/engine/internal/backend/{cpu,xla,ledger,contract}/**"
            - "${base-path}/engine/internal/runner/**"
          deny:
            - pkg: github.com/dopplernb/dopplernb/engine/internal/kernelpath
              desc: only webgpu has kernel paths
            - pkg: github.com/dopplernb/dopplernb/engine/internal/shader
              desc: only webgpu has WGSL
        webgpu:
          files: ["$all", "!${base-path}/engine/internal/backend/webgpu/**"]
          deny:
            - pkg: github.com/cogentcore/webgpu
              desc: only the webgpu backend imports the binding, so that it can be swapped
        xla:
          files: ["$all", "!${base-path}/engine/internal/backend/xla/**"]
          deny:
            - pkg: github.com/gomlx
              desc: only the xla backend imports PJRT and StableHLO
  exclusions:
    generated: strict
    presets:
      - std-error-handling # unchecked Close, Flush, os.Remove and printing
