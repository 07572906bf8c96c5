version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - godox
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import table of docs/architecture.md. Tests may import what they need.
    depguard:
      rules:
        tensor:
          list-mode: lax
          files: ["${config-path}/tensor/**", "!$test"]
          deny: &this-module
            - pkg: github.com/onnxtrain/onnxtrain
              desc: see the import table in docs/architecture.md
        optimizers:
          list-mode: lax
          files: ["${config-path}/optimizer/**", "${config-path}/alise/**", "${config-path}/vekf/**", "!$test"]
          allow:
            - github.com/onnxtrain/onnxtrain/optimizer
            - github.com/onnxtrain/onnxtrain/internal/kernel
          deny: *this-module
        graph:
          list-mode: lax
          files: ["${config-path}/graph/**", "!${config-path}/graph/internal/gradcheck/**", "!$test"]
          allow:
            - github.com/onnxtrain/onnxtrain/graph
            - github.com/onnxtrain/onnxtrain/tensor
            - github.com/onnxtrain/onnxtrain/internal/atomicfile
            - github.com/onnxtrain/onnxtrain/internal/grow
            - github.com/onnxtrain/onnxtrain/internal/onnxpb
          deny: *this-module
        onnxrt:
          list-mode: lax
          files: ["${config-path}/onnxrt/**", "!$test"]
          allow:
            - github.com/onnxtrain/onnxtrain/onnxrt
            - github.com/onnxtrain/onnxtrain/tensor
            - github.com/onnxtrain/onnxtrain/internal/atomicfile
          deny: *this-module
        train:
          list-mode: lax
          files: ["${config-path}/train/**", "!$test"]
          allow:
            - github.com/onnxtrain/onnxtrain/graph
            - github.com/onnxtrain/onnxtrain/metric
            - github.com/onnxtrain/onnxtrain/onnxrt
            - github.com/onnxtrain/onnxtrain/optimizer
            - github.com/onnxtrain/onnxtrain/tensor
            - github.com/onnxtrain/onnxtrain/train
            - github.com/onnxtrain/onnxtrain/internal/checkpoint
            - github.com/onnxtrain/onnxtrain/internal/grow
            - github.com/onnxtrain/onnxtrain/internal/kernel
          deny: *this-module
        data-and-metric:
          list-mode: lax
          files: ["${config-path}/data/**", "${config-path}/metric/**", "!$test"]
          deny:
            - pkg: github.com/onnxtrain/onnxtrain/fit
              desc: imports point from the loops to the data and the scorer
            - pkg: github.com/onnxtrain/onnxtrain/train
              desc: data and scores do not depend on a trainer
        loops:
          list-mode: lax
          files: ["${config-path}/fit/**", "${config-path}/data/**", "${config-path}/metric/**", "!$test"]
          deny:
            - pkg: github.com/onnxtrain/onnxtrain/serve
              desc: imports point from the server to the loops
        library:
          list-mode: lax
          files: ["$all", "!${config-path}/cmd/**", "!$test"]
          deny:
            - pkg: github.com/spf13
              desc: only the command reads flags and configs
            - pkg: github.com/owulveryck/onnx-go
              desc: only the command has the Go engine
        examples:
          list-mode: lax
          files: ["${config-path}/examples/**", "!$test"]
          deny:
            - pkg: github.com/onnxtrain/onnxtrain/internal
              desc: examples use only what a user can import
        binding:
          list-mode: lax
          files: ["$all", "!${config-path}/onnxrt/**", "!$test"]
          deny:
            - pkg: github.com/yalue/onnxruntime_go
              desc: only onnxrt talks to ONNX Runtime
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
