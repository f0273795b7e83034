#ifndef ANSWER
#define ANSWER 42
#endif

__global__ void fill(int* out) { *out = ANSWER; }

int answer_on_host() { return ANSWER; }

int answer_on_device() {
  int result = -1, *out = nullptr;
  cudaMalloc(&out, sizeof(int));
  fill<<<1, 1>>>(out);
  cudaMemcpy(&result, out, sizeof(int), cudaMemcpyDeviceToHost);
  cudaFree(out);
  return result;
}
