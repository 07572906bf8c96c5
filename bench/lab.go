package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// ortTrainingPackages are the last release of ONNX Runtime Training and an onnx that it accepts.
// They clash with the exporter's packages, so they get a folder of their own.
var ortTrainingPackages = []string{"onnxruntime-training-cpu==1.19.2", "onnx==1.16.2", "cerberus==1.3.*", "h5py==3.*"}

// lab holds everything that the chosen rows need: programs, models and packages.
type lab struct {
	settings
	scratch string
	// library is ONNX Runtime's path, and precision the lowest that it offers on this processor.
	library   string
	precision onnxrt.Precision
	// unavailable says why a peer could not be set up.
	unavailable map[string]error
}

func newLab(ctx context.Context, s settings) (*lab, error) {
	if _, err := os.Stat("python/prepare.py"); err != nil {
		return nil, fmt.Errorf("run this from the folder bench: %w", err)
	}
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		return nil, fmt.Errorf("time and memory are read from Linux's /proc: %w", err)
	}
	scratch, err := os.MkdirTemp("", "onnxtrain-bench")
	if err != nil {
		return nil, err
	}
	l := &lab{settings: s, scratch: scratch, unavailable: map[string]error{}}
	if err := l.prepare(ctx); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() { os.RemoveAll(l.scratch) }

func (l *lab) prepare(ctx context.Context) error {
	if err := l.findRuntime(ctx); err != nil {
		return err
	}
	if err := l.build(ctx, ".", "./workers/onnxtrain"); err != nil {
		return err
	}
	if l.uses(oursCommand) {
		l.unavailable[oursCommand] = l.build(ctx, "..", "./cmd/trainer")
	}
	if l.uses(goMLX) {
		l.unavailable[goMLX] = l.buildGoMLX(ctx)
	}
	if l.uses(ortTraining) {
		l.unavailable[ortTraining] = l.installORTTraining(ctx)
	}
	for _, r := range l.rows {
		if err := l.export(ctx, r.workload); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) findRuntime(ctx context.Context) error {
	config := onnxrt.Config{Precision: onnxrt.BFloat16}
	rt, err := onnxrt.Open(config)
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if _, err = onnxrt.Install(ctx, onnxrt.InstallConfig{Log: os.Stderr}); err == nil {
			rt, err = onnxrt.Open(config)
		}
	}
	if err != nil {
		return err
	}
	l.library, l.precision = rt.Library(), rt.Precision()
	return rt.Close()
}

// contenders returns those of the row that -peers has not left out. A row that cannot run here has none.
func (l *lab) contenders(r row) []string {
	if r.kind == lowPrecision && l.precision != onnxrt.BFloat16 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.contenders), func(name string) bool {
		return slices.Contains(peerNames, name) && !slices.Contains(l.peers, name)
	})
}

func (l *lab) uses(contender string) bool {
	return slices.ContainsFunc(l.rows, func(r row) bool { return slices.Contains(l.contenders(r), contender) })
}

func (l *lab) build(ctx context.Context, module, pkg string) error {
	return execute(exec.CommandContext(ctx, "go", "-C", module, "build", "-o", l.scratch, pkg))
}

func (l *lab) buildGoMLX(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "go", "-C", "workers/gomlx", "build", "-o", l.scratch)
	cmd.Env = append(os.Environ(), "GOTOOLCHAIN=go1.27.3") // The go command fetches it.
	return execute(cmd)
}

func (l *lab) ortTrainingPath() string { return filepath.Join(l.work, "ort-training") }

func (l *lab) installORTTraining(ctx context.Context) error {
	if _, err := os.Stat(filepath.Join(l.ortTrainingPath(), "onnxruntime")); err == nil {
		return nil
	}
	log.Print("Installing ONNX Runtime Training")
	args := append([]string{"-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target", l.ortTrainingPath()}, ortTrainingPackages...)
	return execute(exec.CommandContext(ctx, l.python, args...))
}

func (l *lab) export(ctx context.Context, workload string) error {
	folder := filepath.Join(l.work, workload)
	if _, err := os.Stat(filepath.Join(folder, "batches.safetensors")); err == nil || workload == "" {
		return nil
	}
	log.Printf("Exporting %s", workload)
	cmd := exec.CommandContext(ctx, l.python, "python/prepare.py", workload, folder)
	cmd.Env = append(os.Environ(), "PYTHONPATH=../tools", "ORT_DISABLE_TELEMETRY=1")
	if err := execute(cmd); err != nil {
		return fmt.Errorf("exporting %s with %s, which needs tools/requirements.txt: %w", workload, l.python, err)
	}
	return nil
}

// command returns the process that plays a contender.
func (l *lab) command(ctx context.Context, r row, contender string, threads int) *exec.Cmd {
	words, env := l.commandLine(r, contender)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{
		fmt.Sprint("GOMAXPROCS=", threads), fmt.Sprint("OMP_NUM_THREADS=", threads), fmt.Sprint("MKL_NUM_THREADS=", threads),
		"ORT_DISABLE_TELEMETRY=1", "TORCHINDUCTOR_CACHE_DIR=" + filepath.Join(l.work, "inductor"),
	})
	return cmd
}

func (l *lab) commandLine(r row, contender string) (words, env []string) {
	folder := filepath.Join(l.work, r.workload)
	library := filepath.Join(l.scratch, "onnxtrain")
	switch {
	case slices.Contains(pyTorches, contender):
		return l.pyTorchCommandLine(r, contender)
	case contender == ortTraining:
		return []string{l.python, "python/ort_training_worker.py", folder}, []string{"PYTHONPATH=" + l.ortTrainingPath()}
	case contender == goMLX:
		return []string{filepath.Join(l.scratch, "gomlx"), folder, l.library}, []string{"GOMLX_NO_AUTO_INSTALL=1"}
	case contender == oursCommand:
		return []string{filepath.Join(l.scratch, "trainer"), "train", filepath.Join(l.scratch, "config.yaml"), "--json"}, nil
	case contender == copyWhole || contender == copyPieces:
		return []string{library, "copy", contender}, nil
	case contender == oursBFloat16:
		return []string{library, "train", ours, folder, contender}, nil
	case contender == peak:
		return []string{library, "peak", fmt.Sprint(gigaflops[r.workload])}, nil
	case r.workload == "":
		return []string{library, "update", contender}, nil
	}
	return []string{library, "train", contender, folder}, nil
}

// pyTorchCommandLine gives each variant the advantages of those before it.
func (l *lab) pyTorchCommandLine(r row, contender string) (words, env []string) {
	words = []string{l.python, "python/pytorch_worker.py", filepath.Join(l.work, r.workload)}
	if r.workload == "" {
		words[2] = "update"
	}
	if contender == eager {
		return words, nil
	}
	if contender != tunedMalloc && slices.Contains(r.contenders, channelsLast) {
		words = append(words, "channels_last")
	}
	if contender == compiled || contender == autocast {
		words = append(words, contender)
	}
	// glibc otherwise returns large tensors to the system, and every step pays page faults for them.
	return words, []string{"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=17179869184"}
}

func execute(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return lastWords(string(output), err)
	}
	return nil
}
