package main
import ("fmt";"math/rand/v2";"slices";"runtime";"golang.org/x/sys/unix"
 "github.com/onnxtrain/onnxtrain/alise"
 "github.com/onnxtrain/onnxtrain/optimizer")
func cpu() float64 { var t unix.Timespec; unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID,&t); return float64(t.Nano()) }
func mk(m optimizer.Method,sizes []int) optimizer.Optimizer { var ps []optimizer.Parameter
 for i,n:=range sizes{ p:=optimizer.Parameter{Name:fmt.Sprint(i),FanIn:100,Value:make([]float32,n),Gradient:make([]float32,n)}; for j:=range n{p.Value[j]=rand.Float32()-.5;p.Gradient[j]=1e-3*(rand.Float32()-.5)}; ps=append(ps,p)}
 o,_:=m.New(ps); return o}
func main(){ runtime.GOMAXPROCS(1); runtime.LockOSThread()
 for _,c:=range []struct{s []int;n int}{{[]int{256,32,64,2},2000},{[]int{100000},20},{[]int{10000000},1}}{
  for k,pair:=range [][2]optimizer.Method{{alise.DefaultAdam(),alise.Auto()},{optimizer.DefaultAdamW(),alise.Auto()}}{
   os:=[2]optimizer.Optimizer{mk(pair[0],c.s),mk(pair[1],c.s)}; var r,a []float64
   for range 13{ var d [2]float64; for i,o:=range os{ t:=cpu(); for range c.n{ if err:=o.Update(optimizer.Step{Loss:1,Terms:1,Elapsed:1,GradientNorm:1});err!=nil{panic(err)}}; d[i]=cpu()-t}; r=append(r,d[1]/d[0]); a=append(a,d[0]/float64(c.n))}
   slices.Sort(r); slices.Sort(a); fmt.Printf("%v %d ratio %.3f fixed %.0f ns\n",c.s,k,r[6],a[6]); runtime.GC()}}}
