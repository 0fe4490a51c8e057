; Blocks out of order, an unreachable block, a repeated edge, a helper, private and local memory.
; out[i] = the sum of k * k for k below the local id of the item opposite i in its group of 4.
@shared = internal addrspace(3) global [40 x i8] undef, align 8

define spir_kernel void @kernel(ptr addrspace(1) noalias align 8 %out, ptr addrspace(3) %tile) !reqd_work_group_size !0 {
entry:
  %squares = alloca [4 x [2 x i32]], align 8
  %global = call i64 @__spirv_BuiltInGlobalInvocationId(i32 0)
  %local = call i64 @__spirv_BuiltInLocalInvocationId(i32 0)
  br label %head
done:
  %result = phi i64 [ %total, %head ], [ 99, %dead ]
  %mine = getelementptr inbounds i64, ptr addrspace(3) getelementptr inbounds (i8, ptr addrspace(3) @shared, i64 8), i64 %local
  store i64 %result, ptr addrspace(3) %mine, align 8
  call void @__spirv_ControlBarrier(i32 2, i32 2, i32 272)
  %opposite = sub nsw i64 4, %local
  %theirs = getelementptr inbounds i64, ptr addrspace(3) @shared, i64 %opposite
  %slot = getelementptr i64, ptr addrspace(3) %tile, i64 %local
  %swapped = load i64, ptr addrspace(3) %theirs, align 8
  store volatile i64 %swapped, ptr addrspace(3) %slot, align 8
  %null = icmp eq ptr addrspace(1) %out, null
  br i1 %null, label %never, label %write
write:
  %target = getelementptr i64, ptr addrspace(1) %out, i64 %global
  call void @copy(ptr addrspace(1) %target, ptr addrspace(3) %slot)
  ret void
body:
  %narrow = trunc i64 %k to i32
  %row = getelementptr [2 x i32], ptr %squares, i32 %narrow
  %square = mul nsw i64 %k, %k
  store i64 %square, ptr %row, align 8
  %odd = trunc i64 %k to i1
  br i1 %odd, label %latch, label %latch
latch:
  %step = phi i64 [ 1, %body ], [ 1, %body ]
  %again = getelementptr i64, ptr %squares, i64 %k
  %term = load i64, ptr %again, align 8
  %sum = add i64 %total, %term
  %next = add i64 %k, %step
  br label %head
head:
  %k = phi i64 [ 0, %entry ], [ %next, %latch ]
  %total = phi i64 [ 0, %entry ], [ %sum, %latch ]
  %more = icmp slt i64 %k, %local
  br i1 %more, label %body, label %done
dead:
  br label %done
never:
  unreachable
}

define internal void @copy(ptr addrspace(1) %to, ptr addrspace(3) readonly %from) {
  %value = load i64, ptr addrspace(3) %from, align 8
  store i64 %value, ptr addrspace(1) %to, align 8
  ret void
}

declare i64 @__spirv_BuiltInGlobalInvocationId(i32)
declare i64 @__spirv_BuiltInLocalInvocationId(i32)
declare void @__spirv_ControlBarrier(i32, i32, i32)

!0 = !{i32 4, i32 1, i32 1}
