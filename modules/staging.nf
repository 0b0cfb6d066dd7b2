// Nextflow's staging script leaves `$` and other shell syntax in a path unquoted, and it resolves
// symbolic links first. An input with such a path is therefore staged from the work directory.
// The strict parser of 25.04 refuses any include in a module that is itself included more than once.

def isSafeForStaging(text) {
    text ==~ /[\p{L}\p{M}\p{N}_.\/+=@ ()-]*/
}

def listChildren(directory) {
    def children = []
    directory.eachFile { child -> children.add(child) }
    children.toSorted { child -> child.name }
}

// The launch directory can be an input, and Nextflow's own files are no part of it.
def listInputChildren(directory) {
    listChildren(directory).findAll { child -> child.exists() && child.normalize() != workflow.workDir && !child.name.startsWith('.nextflow') }
}

// Changes with the name, size or modification time of any file under `path`.
def computeTreeDigest(path) {
    def state = path.isDirectory() ? listInputChildren(path).collect { child -> computeTreeDigest(child) } : [path.size(), path.lastModified()]
    "${path.name} ${state}".toString().digest('SHA-256')
}

def linkOrCopy(source, target) {
    if (source.isDirectory()) {
        target.mkdirs()
        return listInputChildren(source).each { child -> linkOrCopy(child, target.resolve(child.name)) }
    }
    try {
        java.nio.file.Files.createLink(target, source.toRealPath())
    }
    catch (Exception _error) {
        // A hard link cannot cross file systems.
        source.copyTo(target)
    }
}

// Returns `path` if Nextflow can stage it, and otherwise a hard link or a copy with the same name.
// If the name itself is unsafe, the result is a directory `*.wrapper` that contains the input.
def makeStageable(path) {
    def is_safe = path.scheme == 'file'
        ? isSafeForStaging(path.name) && isSafeForStaging(path.toRealPath().toString())
        : !path.toUriString().contains('$')
    if (is_safe) {
        return path
    }
    def name = path.normalize().name
    def digest = (path.toUriString() + computeTreeDigest(path)).digest('SHA-256').take(32)
    def wrapper = workflow.workDir.resolve("inputs/${digest}.wrapper")
    // In a subdirectory, Python's __pycache__ cannot change the wrapper's time, which -resume checks.
    def target = wrapper.resolve('content').resolve(name)
    // The file `name` is written last, so it also marks a complete copy.
    if (!wrapper.resolve('name').exists() || !target.exists()) {
        wrapper.deleteDir()
        target.parent.mkdirs()
        linkOrCopy(path, target)
        wrapper.resolve('name').setText(name, 'UTF-8')
    }
    isSafeForStaging(name) ? target : wrapper
}

def isFromWrapper(path) {
    path.toRealPath().toString() ==~ /.*\p{XDigit}{32}\.wrapper(\/.*)?/
}

// What follows the staged name of a result of makeStageable in the path of the input itself.
def getWrappedSuffix(path) {
    path.toString() ==~ /.*\p{XDigit}{32}\.wrapper/ ? '/content/' + path.toRealPath().resolve('name').getText('UTF-8') : ''
}

// The path of an input that a process stages as `staged/*`.
def getStagedPath(path) {
    'staged/' + path.name + getWrappedSuffix(path)
}

// The paths of a task's inputs, relative to its directory.
def listStagedPaths(files) {
    (files instanceof List ? files : [files]).collect { path -> path.toString() + getWrappedSuffix(path) }
}
