module github.com/onnxtrain/onnxtrain/examples/finetune

go 1.26.0

require (
	github.com/onnxtrain/onnxtrain v0.0.0
	github.com/sugarme/tokenizer v0.3.0
	golang.org/x/image v0.49.0
)

require (
	github.com/emirpasic/gods v1.18.1 // indirect
	github.com/gofrs/flock v0.13.2 // indirect
	github.com/google/flatbuffers v26.12.11+incompatible // indirect
	github.com/mitchellh/colorstring v0.0.0-20190213212951-d06e56a500db // indirect
	github.com/patrickmn/go-cache v2.1.0+incompatible // indirect
	github.com/rivo/uniseg v0.4.7 // indirect
	github.com/schollz/progressbar/v2 v2.15.0 // indirect
	github.com/sugarme/regexpset v0.0.0-20200920021344-4d4ec8eaf93c // indirect
	github.com/x448/float16 v0.8.4 // indirect
	github.com/yalue/onnxruntime_go v1.27.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
	golang.org/x/text v0.45.0 // indirect
	gonum.org/v1/gonum v0.18.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace github.com/onnxtrain/onnxtrain => ../..
