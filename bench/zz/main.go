package main
import ("context";"fmt";"os";"regexp";"strings";"math";"syscall";"path/filepath"
 "github.com/onnxtrain/onnxtrain/bench/internal/suite"
 "github.com/onnxtrain/onnxtrain/alise"
 "github.com/onnxtrain/onnxtrain/onnxrt")
func cpu() float64 { var r syscall.Rusage; syscall.Getrusage(0,&r); return float64(r.Utime.Nano()+r.Stime.Nano())/1e9 }
func main(){
 rt,err:=onnxrt.Open(onnxrt.Config{Threads:1}); if err!=nil{panic(err)}
 all,_:=suite.Tasks("/work/tmp/opt/suite",regexp.MustCompile(os.Args[1])); sum,n:=0.0,0.0
 for _,t:=range all{ if t.Test{continue}
  fs,_:=filepath.Glob(t.Folder+"/adamw-0.9-*-3.json"); best:=math.Inf(1)
  for _,f:=range fs{ s,_:=t.Mean(strings.TrimSuffix(filepath.Base(f),"-3.json"),nil); best=min(best,s.Loss)}
  var l,a float64; k:=float64(len(os.Args[2]))
  for _,c:=range os.Args[2]{ s,err:=t.Run(context.Background(),rt,suite.Contender{Method:alise.Auto()},int(c-'0')); if err!=nil{panic(err)}; l+=s.Loss/k;a+=s.Accuracy/k}
  fmt.Printf("%s %.2f(%.0f) ",t.Name,l/best,100*a); sum+=math.Log(l/best);n++}
 fmt.Printf("| %.3f %.0fs %s\n",math.Exp(sum/n),cpu(),os.Getenv("K"))
}
