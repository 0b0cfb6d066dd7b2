// Integrate the real samples of each dataset with each requested method.

include { ANALYZE } from '../modules/analyze'
include { RESOLVE_METHODS } from '../modules/resolve_methods'
include { requireImage } from '../modules/images'
include { getStagedPath } from '../modules/staging'
include { readJson } from '../modules/utils'

// ANALYZE loads the method and the metrics by name, which its own digest does not cover.
def getAnalysisDigest(method, digests) {
    ([digests.stages.analyze, digests.methods[method]] + digests.metrics.sort().values().toList()).join().digest('SHA-256')
}

// The rule of select_analysis_cpu_count in benchmark/costs.py.
def selectCpuCount(input_bytes) {
    Math.min(1 + input_bytes.intdiv(200000000), 8) as int
}

workflow INTEGRATION {
    take:
    options
    ch_datasets
    ch_fingerprints

    main:
    RESOLVE_METHODS(options.plan.options.methods, options.stageable_methods, options.assignments, options.code_digest)
    // The message of an error would be lost inside flatMap.
    ch_methods = RESOLVE_METHODS.out.requirements.combine(ch_fingerprints.map { digests -> [digests] }).map { json_file, digests ->
        readJson(json_file).collect { method, requirements ->
            requireImage(requirements.name, requirements.environment, options.platform)
            def method_files = options.stageable_methods.findAll { path -> method == getStagedPath(path) }
            // A custom method may import any module of the package, and auto runs other methods.
            def is_built_in = !method_files && digests.methods.containsKey(method)
            [method, requirements, method_files, is_built_in ? getAnalysisDigest(method, digests) : options.code_digest]
        }
    }
    ANALYZE(
        ch_datasets.combine(ch_methods.flatMap { methods -> methods }).map { dataset, input_bytes, method, requirements, method_files, code_digest ->
            dataset + [method, requirements + [cpus: selectCpuCount(input_bytes), gpu: options.platform.gpu && requirements.gpu], method_files, code_digest]
        },
        options.analyze,
    )

    emit:
    ANALYZE.out.files
}
